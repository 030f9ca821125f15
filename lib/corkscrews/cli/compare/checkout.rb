# frozen_string_literal: true

require "fileutils"
require "find"
require_relative "git"

module Corkscrews
  module CLI
    class Compare
      # A commit of the repository at `source`, checked out at `copy` with the files that git ignores.
      # It only ever reads `source`.
      class Checkout
        # Installed packages are large, and a run does not change them.
        SHARED = %r{(\A|/)(node_modules|vendor/bundle)\z}n
        # A server would take the process id of another for its own.
        LEFT_OUT = /\.(log(\.\d+)?|pid|cork(\.old\d*)?)\z/n
        MOST_BYTES = 500 << 20

        # The block gets what the user should know.
        def initialize(source, copy, &tell)
          @source = source
          @copy = copy
          @tell = tell
        end

        def make(commit)
          clone_repository
          Git.run(@copy, "checkout", "--quiet", "--detach", commit)
          submodules(commit).each do |its_commit, path|
            next unless File.exist?(File.join(@source, path, ".git"))

            Checkout.new(File.join(@source, path), File.join(@copy, path), &@tell).make(its_commit)
          end
          ignored.each { |path| bring(path) }
        end

        # For a Gemfile's `path: "../engine"`.
        def link_neighbours
          from, to = [@source, @copy].map { |folder| File.dirname(folder) }
          names = File.readable?(from) ? Dir.children(from, encoding: Encoding::BINARY) : []
          (names - [File.basename(@copy)]).each { |name| File.symlink(File.join(from, name), File.join(to, name)) }
        end

        # From the working tree, unless the commit has it.
        def add(path)
          @tell.call("the commit has no #{path}, so it gets the working tree's") if bring(path)
        end

        private

        # git shares nothing of a shallow repository by itself, and CI's often are.
        def clone_repository
          Git.run(@source, "clone", "--quiet", "--shared", "--no-checkout", "--origin", "origin", "--", ".", @copy)
          objects, shallow = %w[objects shallow].map do |name|
            File.absolute_path(Git.run(@source, "rev-parse", "--git-path", name).chomp, @source)
          end
          File.binwrite(File.join(@copy, ".git/objects/info/alternates"), "#{objects}\n")
          File.binwrite(File.join(@copy, ".git/shallow"), File.binread(shallow)) if File.file?(shallow)
        end

        def submodules(commit)
          Git.run(@copy, "ls-tree", "-r", "-z", commit).scan(/(?:\A|\0)160000 commit (\h+)\t([^\0]+)/n)
        end

        def ignored
          paths = Git.run(@source, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
          paths.split("\0").map { |path| path.chomp("/") }
        end

        # True if it copied anything.
        def bring(path)
          entries = missing(path)
          size = entries.sum { |_, facts| facts.size }
          return entries.each { |entry, facts| copy(entry, facts) }.any? if size <= MOST_BYTES

          @tell.call("#{path} has over #{MOST_BYTES >> 20} MB, so the commit's checkout goes without it")
          false
        end

        # What is at or under the path and not in the copy, each with its File::Stat.
        def missing(path)
          return [] if leads_out?(File.dirname(path)) || present?(path)

          Find.find(File.join(@source, path)).each_with_object([]) do |found, entries|
            Find.prune if @copy.start_with?("#{found.b}/")
            entry = found.b.delete_prefix("#{@source}/")
            entries << [entry, File.lstat(found)] unless entry.match?(LEFT_OUT) && File.file?(found)
            Find.prune if entry.match?(SHARED)
          rescue Errno::ENOENT
            next
          end
        end

        def present?(path) = File.join(@copy, path).then { |place| File.exist?(place) || File.symlink?(place) }

        # Writing through a link of the commit's could reach the user's files.
        def leads_out?(folder)
          return false if folder == "."

          place = File.join(@copy, folder)
          File.symlink?(place) || File.file?(place) || leads_out?(File.dirname(folder))
        end

        # Caches go by a file's time.
        def copy(entry, facts)
          from, to = [@source, @copy].map { |root| File.join(root, entry) }
          FileUtils.mkdir_p(File.dirname(to))
          return File.symlink(facts.symlink? ? File.readlink(from) : from, to) if facts.symlink? || entry.match?(SHARED)
          return Dir.mkdir(to) if facts.directory?

          FileUtils.cp(from, to, preserve: true) if facts.file? && File.readable?(from)
        end
      end
    end
  end
end
