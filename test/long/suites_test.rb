# frozen_string_literal: true

require "test_helper"

# Run the test suites of gems that ship with Ruby under every mode
class SuitesTest < CorkscrewsTest
  PATTERN = "gems/minitest-*/test/minitest/test_minitest_{test,spec,assertions,reporter}.rb"
  SUITES = Gem.path.flat_map { |folder| Dir.glob(File.join(folder, PATTERN)) }

  def test_results_are_unchanged
    skip "this Ruby's gems come without their tests" if SUITES.empty?
    SUITES.each do |suite|
      command = [RUBY, "-I#{File.dirname(suite, 2)}", suite, "--seed", "1"]
      alone = outcome(execute(*command))
      assert_match(/\A[1-9]\d* runs/, alone.first)
      %w[run trace sample gc].each do |mode|
        assert_equal alone, outcome(corkscrews(mode, "-q", "--", *command)), "#{suite} under #{mode}"
      end
    end
  end

  private

  def outcome(result) = [result.out.scan(/^\d+ runs.*/).last, result.ending]
end
