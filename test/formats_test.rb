# frozen_string_literal: true

require "support/programs"
require "test_helper"
require "zlib"

# Exports, shaping and diffs. test/long has the readers that are too heavy for every run.
class FormatsTest < CorkscrewsTest
  FOR_STACKS = %w[text json html callgrind firefox speedscope pprof folded].freeze
  FORMATS = {
    "trace" => FOR_STACKS, "sample" => FOR_STACKS, "run" => %w[text json html firefox coz],
    "gc" => %w[text json html firefox]
  }.freeze

  def test_callgrind_annotate_agrees_with_our_totals
    need "callgrind_annotate"
    %w[trace sample].each do |mode|
      ours = record(mode, Programs::ORDINARY + Programs::HOSTILE)
      report("-o", "callgrind.out.1", "profile.cork")
      { "no" => :self_ns, "yes" => :total_ns }.each do |inclusive, key|
        costs = annotate(inclusive)
        assert_equal ours[:total_ns], costs["PROGRAM TOTALS"]
        %w[Object#fib Object#top].each { |name| assert_equal method_in(ours, name)[key], costs.fetch(name, 0), name }
      end
    end
  end

  def test_folded_speedscope_and_firefox_hold_our_total
    total = record("sample", Programs::ORDINARY)[:total_ns]
    assert_equal(total, report("-f", "folded", "profile.cork").lines.sum { |line| line.split.last.to_i })
    assert_equal(total, exported("speedscope")["profiles"].sum { |profile| profile["endValue"] })
    assert_in_delta total / 1e6, exported("firefox")["threads"].sum { |thread| thread["samples"]["weight"].sum }, 0.01
  end

  def test_hostile_deep_and_empty_recordings_export_everywhere
    FORMATS.to_a.product([Programs::HOSTILE, Programs::DEEP, ""]) do |(mode, formats), source|
      record(mode, source)
      reports = evaluate("#{formats}.to_h { [_1, Corkscrews.load('profile.cork').report(+'', format: _1)] }")
      reports.each { |format, text| assert_well_formed(format, text) }
    end
  end

  def test_the_extension_implies_the_format_and_a_misfit_lists_those_that_fit
    record("trace", Programs::ORDINARY)
    starts = { "a.html" => "<!doctype", "a.json" => '{"kind"', "a.speedscope.json" => '{"$schema"',
               "a.folded" => "Object#top",
               "a.pb.gz" => "\x1f\x8b", "a.firefox.json" => '{"meta"', "a.txt" => "Trace of" }
    starts.each do |file, start|
      assert_equal start.b, report("-o", file, "profile.cork") && File.binread(path(file), start.bytesize)
    end
    result = corkscrews("report", "-o", "a.coz", "profile.cork")
    assert_equal [2, false], [result.ending, File.exist?(path("a.coz"))]
    assert_match(/coz format does not fit a trace recording: use text, brief, json, html, callgrind/, result.err)
  end

  def test_stacks_too_deep_to_spell_out_are_refused_at_once
    call = ["C", 1, 1, 1, 0, 0, "m"].pack("a8VVvvva")
    write("deep.tch", ["S", 0].pack("a8V") + (call * 100_000))
    assert_match(/over 1 GB/, corkscrews("report", "-f", "folded", "deep.tch").err)
    assert_equal 100_000, json("deep.tch")[:calls]
  end

  def test_shaping_keeps_time_and_counts_right
    whole = record("trace", "require 'erb'\ndef render = ERB.new('<%= 1 %>').result\ndef nap = sleep(0.3)\nrender; nap")
    folded = json("profile.cork", "--fold", "--focus", "render")
    assert_equal([["Object#render", 1, method_in(whole, "Object#render")[:total_ns]]],
                 folded[:methods].map { _1.values_at(:name, :calls, :self_ns) })
    hidden = json("profile.cork", "--hide", "ERB")
    assert_equal [whole[:total_ns], []], [hidden[:total_ns], calls_in(hidden).keys.grep(/ERB/)]
    assert_operator json("profile.cork", "--to", "0.1")[:total_ns], :<=, 100_000_000
  end

  def test_recordings_of_one_kind_merge
    record("gc", "")
    File.rename(path("profile.cork"), path("gc.cork"))
    record("trace", "def work = 1; work")
    assert_equal 2, method_in(json("profile.cork", "profile.cork"), "Object#work")[:calls]
    assert_match(/cannot merge/, corkscrews("report", "profile.cork", "gc.cork").err)
  end

  private

  def exported(format) = JSON.parse(report("-f", format, "profile.cork"))

  def annotate(inclusive)
    flags = ["--inclusive=#{inclusive}", "--threshold=100", "--auto=no", "--show-percs=no"]
    result = succeed("callgrind_annotate", *flags, path("callgrind.out.1"), chdir: "/usr")
    assert_equal "", result.err
    result.out.scan(/^ *([\d,]+) +(?:.*\.rb:)?(.+)$/).to_h { |cost, name| [name, cost.delete(",").to_i] }
  end

  def assert_well_formed(format, text)
    return assert_includes(Zlib.gunzip(text), "nanoseconds") if format == "pprof"

    assert_predicate text, :valid_encoding?, format
    refute_includes text, "\e", format
    refute_match(/^lines/, text, format)
    assert_kind_of Hash, JSON.parse(text) if %w[json firefox speedscope].include?(format)
    refute_includes text, "semi;colon" if format == "folded"
  end
end
