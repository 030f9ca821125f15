# frozen_string_literal: true

require "rbconfig"

# The part of docs/reference.md that the commands' own help gives.
module Reference
  ROOT = File.expand_path("..", __dir__)
  FILE = File.join(ROOT, "docs/reference.md")
  HEADING = "## Commands\n"

  module_function

  def help(*command)
    IO.popen([RbConfig.ruby, "-I#{ROOT}/lib", "#{ROOT}/exe/corkscrews", *command, "--help"], "r:UTF-8", &:read)
  end

  def commands
    sections = help.scan(/^  (\w+) +(?:--|[A-Z])/).flatten.map { |name| "\n### #{name}\n\n```\n#{help(name)}```\n" }
    HEADING + sections.join
  end

  def write = File.write(FILE, File.read(FILE, encoding: "UTF-8").split(HEADING).first + commands)
end
