# frozen_string_literal: true

require "json"
require "zlib"

# Writes a sample recording of any size, from docs/format.md alone. Stacks are 10 to 50 frames deep,
# a fifth as many as the samples, and some are far more common than others.
class SyntheticRecording
  def initialize(samples, methods)
    @samples = samples
    @methods = methods
    @random = Random.new(1)
  end

  def save(file)
    File.open(file, "wb") do |out|
      out << "\x89CORK\r\n\x1a".b << [1].pack("V")
      out << record(record: "start", kind: "sample", command: "synthetic", directory: "/app", sample_period: 1_000_000)
      events.each_slice(10_000) { |some| out << chunk(0, some.join) }
      out << record(record: "end", at: @samples * 250_000)
    end
  end

  private

  def events
    Enumerator.new do |events|
      events << [0, 1, "3.4.0", 0].then { encode(_1) }
      @methods.times do |id|
        events << encode([2, "Class#{id / 10}#method_#{id}", "/app/file_#{id / 40}.rb", id % 40, id % 2])
      end
      leaves = stacks(events)
      @samples.times { |index| events << sample(index, leaves[(leaves.size * (@random.rand**2)).to_i]) }
    end
  end

  # Each new stack branches off an earlier one, near its end.
  def stacks(events)
    count = 0
    paths = [[0]]
    while count < @samples / 5
      path = paths.sample(random: @random).then { _1.take([_1.size - @random.rand(4), 1].max) }.take(48)
      [10 - path.size, 1 + @random.rand(3)].max.times do
        events << encode([3, path.last, @random.rand(@methods), 1 + @random.rand(400)])
        path << (count += 1)
      end
      paths << path
    end
    paths.drop(1).map(&:last)
  end

  # Times are signed, and so doubled.
  def sample(index, stack)
    encode([4, index % 4, stack, 0, index % 7 < 5 ? 0 : 4, 2_000_000 * ((index / 4) + 1), 2_000_000, 1_000_000, 0])
  end

  def encode(fields) = fields.map { |field| field.is_a?(String) ? varint(field.bytesize) + field : varint(field) }.join

  def varint(number) = number.digits(128).then { |digits| [*digits[..-2].map { _1 | 128 }, digits.last].pack("C*") }

  def record(fields) = chunk(0xffffffff, fields.to_json)

  def chunk(source, bytes) = [bytes.bytesize, source, Zlib.crc32([source].pack("V") + bytes)].pack("VVV") + bytes
end
