# frozen_string_literal: true

module Corkscrews
  class Options
    # A command that an installed gem provides. That gem is then what the user wants to profile.
    module Tool
      # These run the user's own code.
      RUNNERS = %w[rake rails rspec minitest m cucumber parallel_rspec parallel_test spring irb pry thor hanami foreman
                   puma pumactl unicorn unicorn_rails pitchfork falcon thin passenger rackup sidekiq good_job jobs
                   resque shoryuken karafka].freeze
      LAUNCHER = %r{\A(?:-.*|\w+=.*|(?:.*/)?(?:env|nice|time|bundler?|exec|ruby)[\d.]*)\z}mn

      module_function

      def gems(command)
        program = command.map(&:b).find { |word| !word.match?(LAUNCHER) } or return []
        name = File.basename(program)[/\A([\w-]+?)(?:\d\.\d)?\z/n, 1]
        return [] if name.nil? || RUNNERS.include?(name)

        [name, gem_of_binstub(program)].compact.uniq
      end

      def gem_of_binstub(program)
        folders = program.include?("/") ? ["."] : ENV.fetch("PATH", "").b.split(":")
        path = folders.map { |folder| File.absolute_path(program, folder) }.find { |file| File.file?(file) }
        path && File.binread(path, 4096)&.slice(/bin_path\(["']([\w-]+)/n, 1)
      rescue SystemCallError
        nil
      end
    end
  end
end
