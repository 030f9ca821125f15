# frozen_string_literal: true

require "test_helper"
require "tsort"

# The Rust crates keep the shape that ARCHITECTURE.md gives them.
class StructureTest < Minitest::Test
  CRATES = %w[src ext/corkscrews/src].map { |folder| File.join(CorkscrewsTest::ROOT, folder) }.freeze
  MOST_STATICS = 20

  def test_no_modules_of_one_folder_import_each_other
    CRATES.each do |crate|
      edges = sibling_edges(sources(crate)).group_by(&:first).transform_values { |pairs| pairs.map(&:last) }
      groups = TSort.strongly_connected_components(edges.method(:each_key), lambda { |node, &each|
                                                                              edges[node]&.each(&each)
                                                                            })
      assert_operator edges.size, :>, 20
      assert_empty groups.reject(&:one?), crate
    end
  end

  def test_each_top_module_imports_only_those_declared_before_it
    CRATES.each do |crate|
      order = File.read("#{crate}/lib.rs").scan(/^(?:pub )?mod (\w+);/).flatten
      tops = sibling_edges(sources(crate)).select { |from, _| order.include?(from) }
      assert_empty(tops.select { |from, to| order.index(to) > order.index(from) }, crate)
    end
  end

  def test_an_import_through_a_parent_counts
    modules = { [] => "", %w[a] => "pub use b::{X, Y};", %w[a b] => "super::c::f()",
                %w[a c] => "use crate::{a::Y, Z};" }
    assert_equal [%w[a::b a::c], %w[a::c a::b]], sibling_edges(modules)
  end

  def test_statics_are_few
    statics = CRATES.flat_map { |crate| sources(crate).values.join.scan(/^\s*(?:pub\S* )?static (?:mut )?(\w+):/) }
    assert_includes 1..MOST_STATICS, statics.size, statics.join(", ")
  end

  private

  # Each module's code, without its comments and tests.
  def sources(crate)
    Dir.glob("**/*.rs", base: crate).grep_v(/tests\.rs\z/).to_h do |file|
      text = File.read(File.join(crate, file), encoding: "UTF-8")
      [file.delete_suffix(".rs").split("/") - %w[lib mod],
       text.sub(/^#\[cfg\(test\)\]\n.*\{$(?m:.*)/, "").gsub(%r{//.*}, "")]
    end
  end

  def sibling_edges(modules)
    modules.flat_map do |from, text|
      paths(text, /\b(?:crate|super)/).filter_map do |path|
        to = owner(modules, absolute(from, path))
        depth = from.zip(to).index { |one, other| one != other }
        [from, to].map { |side| side[..depth].join("::") } if depth && to[depth]
      end
    end.uniq
  end

  def paths(text, start) = text.scan(/(#{start}(?:::(?:\w+|(\{(?:[^{}]|\g<2>)*\})))+)/).flat_map { expand(_1.first) }

  def expand(tree)
    head, list = tree.strip.match(/\A([^{]*)(?:\{(.*)\})?/m).captures
    return [head.split("::")] unless list

    list.scan(/((?:[^,{}]|(\{(?:[^{}]|\g<2>)*\}))+)/).flat_map { |item, _| expand(head + item.strip) }
  end

  def absolute(from, path)
    ups = path.take_while { |part| part == "super" }.size
    ups.zero? ? path.drop(1) : from[0...-ups] + path.drop(ups)
  end

  # The module that defines it, which may be a child of the one that exports it.
  def owner(modules, path)
    known = path.size.downto(0).map { |length| path.first(length) }.find { |start| modules.key?(start) }
    export = paths(modules[known].scan(/pub\S* use ([^;]*)/).join(" "), /\w+/).find { _1.last == path[known.size] }
    export && modules.key?(known + export.first(1)) ? owner(modules, known + export) : known
  end
end
