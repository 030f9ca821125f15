# frozen_string_literal: true

require "open3"

module Corkscrews
  module CLI
    class Compare
      # Runs git. Its output is bytes.
      module Git
        module_function

        # nil if it fails.
        def read(folder, *arguments)
          output, _, status = capture(folder, arguments)
          output if status.success?
        end

        def run(folder, *arguments)
          output, errors, status = capture(folder, arguments)
          status.success? ? output : raise(Error, "git #{arguments.first} failed: #{errors.lines.first&.strip}")
        end

        # A hook gets variables that would turn a command in another checkout against the user's index.
        def without_repository
          %w[DIR WORK_TREE INDEX_FILE COMMON_DIR OBJECT_DIRECTORY PREFIX].to_h { |name| ["GIT_#{name}", nil] }
        end

        def capture(folder, arguments)
          Open3.capture3({ "GIT_OPTIONAL_LOCKS" => "0", **without_repository }, "git", "-C", folder,
                         "-c", "core.hooksPath=#{File::NULL}", "-c", "core.fsmonitor=false", *arguments, binmode: true)
        rescue Errno::ENOENT
          raise Error, "--base needs git, which is not on the PATH"
        end
      end
    end
  end
end
