# frozen_string_literal: true

require "test_helper"
require_relative "../rakelib/reference"

# The manual against the product.
class DocsTest < CorkscrewsTest
  PAGES = Dir.glob("#{ROOT}/{*,docs/*}.md").to_h { |file| [file, File.read(file, encoding: "UTF-8")] }.freeze
  # By the name in sig/: the mark before a method that users call.
  PUBLIC = { "Corkscrews" => ".", "Recording" => "#", "GCProfiler" => ".", "Tacho" => ".", "Profile" => "#" }.freeze
  # These read only the examples, and what the command before has made.
  QUICK = %r{\Acorkscrews (?:\w+ .*-- ruby examples/\w+\.rb [1-3]|report (?:--view \w+ |--gc .*)?profile\.cork)\z}

  def test_the_reference_has_each_commands_help
    assert PAGES[Reference::FILE].end_with?(Reference.commands), "run: rake reference"
  end

  def test_the_reference_has_each_public_method_and_no_other
    listed = PAGES[Reference::FILE].scan(/`((?:#{PUBLIC.keys.join("|")})[.#][\w?!]+)/o).flatten
    assert_equal declared_methods.sort, listed.uniq.sort
  end

  def test_each_link_leads_to_a_file_and_a_heading
    PAGES.each do |page, text|
      text.scan(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/).each do |target, anchor|
        file = target.empty? ? page : File.expand_path(target, File.dirname(page))
        assert_path_exists file, page
        assert_includes anchors(PAGES.fetch(file)), anchor, "#{page} to #{target}" if anchor
      end
    end
  end

  def test_each_flag_in_a_command_is_one_that_it_takes
    helps = Hash.new { |all, name| all[name] = PAGES[Reference::FILE][/^### #{name}\n.*?^```$\n.*?^```$/m].to_s }
    commands(PAGES.values.join).each do |command|
      command.split(" -- ").first.gsub(/'.*?'/, "").scan(/ --([a-z-]+)/).flatten.each do |flag|
        assert_match(/--(\[no-\])?#{flag.delete_prefix("no-")}\b|--#{flag}\b/, helps[command.split[1]], command)
      end
    end
  end

  def test_the_quick_commands_run_as_written
    File.symlink(File.join(ROOT, "examples"), path("examples"))
    quick = %w[causal gc tracing].flat_map { |name| commands(PAGES["#{ROOT}/docs/#{name}.md"]).grep(QUICK) }
    assert_operator quick.size, :>=, 7
    quick.each { |command| succeed(*COMMAND, *command.split.drop(1).map { _1 == "ruby" ? RUBY : _1 }) }
  end

  private

  def commands(text)
    blocks = text.scan(/^```sh\n(.*?)^```/m).join.gsub("\\\n", "")
    blocks.scan(/\bcorkscrews [a-z]+ .*?(?= +#|$)/)
  end

  def anchors(text) = text.scan(/^#+ (.*)/).flatten.map { _1.downcase.gsub(/[^\w -]/, "").tr(" ", "-") }

  def declared_methods
    owners = []
    %w[corkscrews tacho].flat_map { File.readlines("#{ROOT}/sig/#{_1}.rbs") }.filter_map do |line|
      depth = line[/ */].size / 2
      owners[depth] = line[/\A *(?:module|class|interface) (\w+)/, 1] || owners[depth]
      own, name = line.match(/\A *def (self\.)?([\w?!]+):/)&.captures
      mark = own ? "." : "#"
      "#{owners[depth - 1]}#{mark}#{name}" if name && name != "initialize" && PUBLIC[owners[depth - 1]] == mark
    end
  end
end
