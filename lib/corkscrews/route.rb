# frozen_string_literal: true

module Corkscrews
  # Names a request by its route, and by nothing that its client chose.
  module Route
    VERBS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS].freeze
    FORMATS = %w[json xml atom rss csv js pdf txt].freeze
    WORD = /\A(?:[a-z][a-z_-]{0,29}|v\d{1,2})\z/n
    # What follows these is a route's word as much as a first segment is.
    PREFIXES = /\A(?:api|admin|v\d{1,2})\z/n
    USUAL_WORDS = %w[new edit index show search list create update delete export import status health up ping metrics
                     login logout assets packs cable graphql].freeze
    DEEPEST = 5
    # The key of a Sinatra application's prefix.
    MOUNT = "corkscrews.mount"
    # The key that tells the hooks that Corkscrews::Rack has the request.
    COUNTED = "corkscrews.seen"
    # The application's words are read from this many of its files, of at most this size.
    MOST_FILES = 200
    LARGEST_FILE = 100_000
    BINREAD = File.method(:binread)

    class << self
      # Frameworks know the route only once they have handled the request.
      def of(env, status = nil)
        parameters = env["action_dispatch.request.path_parameters"] || {}
        return "#{parameters[:controller]}##{parameters[:action]}#{format_of(env)}" if parameters[:controller]

        verb = VERBS.find { |known| known == env["REQUEST_METHOD"] } || "(other)"
        "#{verb} #{path(env, status, parameters)}"
      end

      private

      def path(env, status, parameters)
        pattern = env["sinatra.route"]&.split(" ", 2)&.last
        return "(no route)" if !pattern && (status == 404 || env.key?(MOUNT))

        "#{mount(env, parameters)}#{pattern || unrouted(env)}"
      end

      # One action can do quite different work for each format.
      def format_of(env)
        known = env["action_dispatch.request.formats"]&.first&.symbol
        format = known&.name || FORMATS.find { _1 == env["action_dispatch.request.path_parameters"][:format] }
        ".#{format}" if format && format != "html"
      end

      def mount(env, parameters)
        prefix = env[MOUNT] || env["SCRIPT_NAME"].to_s
        prefix.b.gsub(%r{[^/]+}n) { |segment| segment.match?(WORD) && !parameters.value?(segment) ? segment : ":id" }
      end

      def unrouted(env)
        path = (env["PATH_INFO"] || env["REQUEST_PATH"]).to_s.b[0, 200].split("/").drop(1)
        is_leading = true
        kept = path.first(DEEPEST).zip(path.drop(1)).map do |segment, following|
          is_own = USUAL_WORDS.include?(segment) || (is_leading && own_word?(segment, following, env))
          is_leading &&= is_own && segment.match?(PREFIXES)
          is_own ? segment : ":id"
        end
        "/#{kept.join("/")}"
      end

      # A word before a number names a collection. Rails has routed all of its own words.
      def own_word?(segment, following, env)
        return true if segment.match?(PREFIXES)
        return false if !segment.match?(WORD) || env["action_dispatch.routes"]

        following&.match?(/\A\d+(?:\.[a-z]+)?\z/n) || words.key?(segment)
      end

      # Those that begin a quoted text or a path in the application's code.
      def words
        @words ||= files.flat_map { |file| read(file).scan(%r{["'/]([a-z][a-z_-]*)(?=["'/\\$])}n).flatten }.tally
      end

      def files
        own = $LOADED_FEATURES.select { |file| file.start_with?("#{Dir.pwd}/") && !file.include?("/gems/") }
        [$PROGRAM_NAME, "config.ru", *own.grep(/\.rb\z/)].first(MOST_FILES)
      end

      def read(file)
        (File.file?(file) && BINREAD.call(file, LARGEST_FILE)) || ""
      rescue SystemCallError, IOError
        ""
      end
    end
  end
end
