# frozen_string_literal: true

require "shellwords"
require_relative "checkout"

module Corkscrews
  module CLI
    class Compare
      # `--base`: a commit, as a variant that runs the same command in a checkout of its own.
      class Base
        attr_reader :name

        def initialize(reference)
          @root = Git.read(".", "rev-parse", "--show-toplevel")&.chomp
          raise UsageError, "--base needs a git repository, and #{Dir.pwd} is in none that git can read" unless @root

          @commit = Git.read(@root, "rev-parse", "--verify", "--end-of-options", "#{reference}^{commit}")&.chomp
          raise UsageError, "--base #{reference}: there is no such commit here; fetch it first" unless @commit

          @name = @commit.start_with?(reference.b) ? @commit[0, 7] : "#{reference} (#{@commit[0, 7]})"
        end

        # Makes its checkout under `folder`. Yields what the user should know of that.
        def variant(command, folder, &)
          @copy = File.join(folder.b, "base", File.basename(@root))
          checkout = Checkout.new(@root, @copy, &)
          checkout.make(@commit)
          checkout.link_neighbours
          named_paths(command).each { |path| checkout.add(path) }
          FileUtils.mkdir_p(here = moved(Dir.pwd))
          Runs::Variant.new("the old variant, #{@name},", command.map { |word| moved(word) }, variables(here), here)
        end

        private

        # A benchmark may be newer than the commit. From the repository's root.
        def named_paths(command)
          words = command.map(&:b).flat_map { |word| [word, *word.split(/[\s=;&|<>()'"]+/n)] }
          paths = words.reject(&:empty?).map { |word| File.absolute_path(word.sub(roots) { @root }, Dir.pwd.b) }
          paths.uniq.filter_map { |path| path.dup.delete_prefix!("#{@root}/") if File.exist?(path) }
        end

        # Under `bundle exec`, some lead to the working tree.
        def variables(here)
          leading = ENV.to_h.transform_values { |value| moved(value) }.reject { |name, value| ENV[name].b == value }
          { **leading, **Git.without_repository, "PWD" => here }
        end

        def moved(text) = text.b.gsub(roots) { @copy }

        # The shell may know it by a path through a link.
        def roots
          @roots ||= begin
            typed = ENV.fetch("PWD", "").b.delete_suffix(Dir.pwd.b.delete_prefix(@root))
            paths = [@root, (typed if typed.start_with?("/") && File.identical?(typed, @root))].compact.uniq
            Regexp.new("(?:(?<![\\w./-])|(?<=-[a-zA-Z]))(?:#{paths.map { Regexp.escape(_1) }.join("|")})(?![\\w.-])".b,
                       Regexp::NOENCODING)
          end
        end
      end
    end
  end
end
