# frozen_string_literal: true

require "rdoc"
require "rexml/document"

# Real library work, in units of a few milliseconds.
module LibraryWork
  XML = "<list>#{Array.new(60) { |id| %(<item id="#{id}"><name>Item &amp; #{id}</name></item>) }.join}</list>".freeze
  TEXT = "= Title\n\nSome *bold* and _slanted_ words, with +code+.\n\n* one\n* two\n\n" * 25

  module_function

  def rexml = REXML::XPath.match(REXML::Document.new(XML), "//item/name").sum { |name| name.text.size }

  def rdoc = RDoc::Markup::ToHtml.new(RDoc::Options.new).convert(TEXT).size

  def beneath(frames, &) = public_send("layer#{frames}", &)

  def layer0 = yield

  # Each is a method of its own, as in a stack of middleware. One that recursed would stay in the cache.
  (1..150).each do |depth|
    module_eval <<~RUBY, __FILE__, __LINE__ + 1
      def self.layer#{depth}(&) = layer#{depth - 1}(&) # def self.layer2(&) = layer1(&)
    RUBY
  end
end
