# frozen_string_literal: true

require "net/http"

module Corkscrews
  # A Pyroscope server's `/ingest`. Credentials come from the environment, and go only into a header.
  class Pyroscope
    TIMEOUT = 10
    APP = %r{\A[A-Za-z0-9_./-]{1,200}\z}n
    WORTH_RETRYING = [408, 429, *500..599].freeze
    # No message is repeated, since one may quote what was sent.
    Failure = Struct.new(:reason, :is_lasting)

    def initialize(url, app)
      @uri = parse(url)
      Options::Checks.refuse(:app, "made of letters, digits, _, ., - and /", app) unless app.b.match?(APP)
      @app = app
      @headers = headers
    end

    def inspect = "#<#{self.class} #{@uri.host}>"

    # Returns a Failure, or nil.
    def send_profile(profile, from, to)
      query = URI.encode_www_form(name: "#{@app}{}", format: "pprof", from: from, until: to, spyName: "corkscrews")
      request = Net::HTTP::Post.new("#{@uri.path.chomp("/").delete_suffix("/ingest")}/ingest?#{query}", @headers)
      # The body is left unread, since nothing bounds it.
      status = connect { |http| http.request(request, profile) { |response| break response.code.to_i } }
      Failure.new("it answered #{status}", !WORTH_RETRYING.include?(status)) unless (200..299).cover?(status)
    rescue StandardError => e
      Failure.new(e.class.name, false)
    end

    private

    def connect(&)
      timeouts = { open_timeout: TIMEOUT, read_timeout: TIMEOUT, write_timeout: TIMEOUT }
      Net::HTTP.start(@uri.hostname, @uri.port, use_ssl: @uri.scheme == "https", **timeouts, &)
    end

    def parse(url)
      if url.b.match?(/[@?]/n)
        raise UsageError, "--push takes no credentials or query: set PYROSCOPE_BASIC_AUTH_USER and " \
                          "PYROSCOPE_BASIC_AUTH_PASSWORD"
      end
      URI.parse(url).tap { |uri| raise URI::InvalidURIError unless uri.is_a?(URI::HTTP) && !uri.host.to_s.empty? }
    rescue URI::InvalidURIError
      Options::Checks.refuse(:push, "like http://HOST:4040", url)
    end

    def headers
      user, password, token, tenant = %w[BASIC_AUTH_USER BASIC_AUTH_PASSWORD AUTH_TOKEN TENANT_ID].map do |name|
        value = ENV.fetch("PYROSCOPE_#{name}", "").b.strip
        raise UsageError, "PYROSCOPE_#{name} holds a line break" if value.match?(/[\r\n]/n)

        value unless value.empty?
      end
      authorization = user ? "Basic #{["#{user}:#{password}"].pack("m0")}" : token && "Bearer #{token}"
      { "Content-Type" => "application/octet-stream", "Authorization" => authorization,
        "X-Scope-OrgID" => tenant }.compact
    end
  end
end
