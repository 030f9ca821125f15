# frozen_string_literal: true

# Memoizes the method of RDoc's that FIX names, for each receiver.
require "rdoc"

owner, mark, name = ENV.fetch("FIX").rpartition(/[#.]/)
(mark == "." ? Object.const_get(owner).singleton_class : Object.const_get(owner)).prepend(Module.new do
  define_method(name) do |*arguments|
    (@remembered ||= {}).fetch(arguments) { @remembered[arguments] = super(*arguments) }
  end
end)
