# frozen_string_literal: true

require "socket"
require "uri"
require "zlib"

# Pyroscope's /ingest on loopback. It refuses all that the real one's default limits do.
class PyroscopeMock
  KNOWN = [%w[wall nanoseconds wall nanoseconds], %w[cpu nanoseconds cpu nanoseconds],
           %w[alloc_objects count space bytes]].freeze
  Push = Struct.new(:query, :headers, :body, :type, :total, :labels, :strings, :began)

  # `answers` are statuses to give first, procs that give one, or :hang.
  attr_reader :pushes, :faults, :answers

  # The block may wrap each connection.
  def initialize(port = 0, &wrap)
    @server = TCPServer.new("127.0.0.1", port)
    @wrap = wrap || :itself.to_proc
    @pushes, @faults, @answers = Array.new(3) { [] }
    @thread = Thread.new { loop { Thread.new(@server.accept) { |client| serve(@wrap.call(client)) } } }
  end

  def url = "http://127.0.0.1:#{@server.addr[1]}"

  def stop
    @thread.kill.join
    @server.close
  end

  private

  def serve(client)
    head, *lines = client.gets("\r\n\r\n")&.lines(chomp: true)
    return unless head

    headers = lines.grep(/: /).to_h { |line| line.split(": ", 2) }.transform_keys(&:downcase)
    body = client.read(headers["content-length"].to_i)
    answer = answers.shift || take(head, headers, body)
    answer = answer.call if answer.is_a?(Proc)
    answer == :hang ? client.read : client.write("HTTP/1.1 #{answer} Status\r\nContent-Length: 0\r\n\r\n")
  ensure
    client.close
  end

  def take(head, headers, body)
    query = URI.decode_www_form(head[%r{\APOST /ingest\?(\S+)}, 1]).to_h
    raise "a bad name or format" unless query["name"].match?(%r{\A[\w./-]+\{\}\z}) && query["format"] == "pprof"

    pushes << Push.new(query, headers, body, *read(Zlib.gunzip(body)))
    200
  rescue StandardError => e
    faults << e.message
    422
  end

  def read(bytes)
    profile = fields(bytes)
    strings = profile[6].map { |text| text.dup.force_encoding(Encoding::UTF_8) }
    type = [*profile[1], *profile[11]].flat_map { |pair| fields(pair).values_at(1, 2).map { |(at)| strings[at] } }
    samples = profile[2].map { |sample| fields(sample) }
    check(bytes, profile, samples, strings, type)
    [type.first, samples.sum { |sample| numbers(sample[2].join).sum }, labels(samples, strings), strings, profile[9][0]]
  end

  def labels(samples, strings)
    samples.flat_map { |sample| sample[3] }.uniq.map { |it| fields(it).values_at(1, 2).map { |(at)| strings[at] } }
  end

  def check(bytes, profile, samples, strings, type)
    stacks = samples.map { |sample| numbers(sample[1].join) }
    {
      "too large" => bytes.size > 2_000_000, "too many samples" => samples.size > 16_000,
      "too deep" => stacks.any? { |stack| stack.size > 1000 }, "an unknown type" => !KNOWN.include?(type),
      "bad strings" => strings.first != "" || !strings.all?(&:valid_encoding?),
      "an unknown location" => (stacks.flatten - profile[4].map { |location| fields(location)[1].first }).any?,
      "a time out of range" => !(-3600..600).cover?((profile[9].first / 1e9) - Time.now.to_f)
    }.each { |fault, is_met| raise fault if is_met }
  end

  # A protobuf message, as the values of each field.
  def fields(bytes)
    found = Hash.new { |all, number| all[number] = [] }
    rest = bytes.bytes
    until rest.empty?
      key, value = Array.new(2) { varint(rest) }
      found[key >> 3] << (key.allbits?(2) ? rest.shift(value).pack("C*") : value)
    end
    found
  end

  def numbers(bytes) = bytes.bytes.then { |rest| [].tap { |all| all << varint(rest) until rest.empty? } }

  def varint(rest) = rest.shift.then { |byte| byte < 128 ? byte : (byte - 128) + (varint(rest) << 7) }
end
