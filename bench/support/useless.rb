# frozen_string_literal: true

# Twelve threads whose waits no progress depends on, beside one that makes all the progress.
deadline = Time.now + Float(ARGV.first)
(1..12).each do |number|
  Object.class_eval("def useless#{number} = sleep(#{0.002 * number})", __FILE__, __LINE__) # def useless1 = sleep(0.002)
  Thread.new { loop { send(:"useless#{number}") } }
end

while Time.now < deadline
  rand(20_000..60_000).times { nil }
  sleep 0.001
  Corkscrews.progress
end
