# frozen_string_literal: true

# Two threads decode, escape and wait, in real libraries.
require "erb"
require "json"
require_relative "../support"

ROWS = JSON.generate(Array.new(60) { |id| { id:, name: "<row #{id}>" } })
VIEW = ERB.new("<% 20.times do |row| %><%= ERB::Util.h(ROWS[row, 40]) %><% end %>")
Array.new(2) do
  Thread.new do
    while Truth.running?
      sleep Truth.cost(:query, 0.004) # wait: query
      Truth.cost(:decode, 30).times { JSON.parse(ROWS) } # line: decode
      Truth.cost(:render, 20).times { VIEW.result } # line: render
      Truth.done
    end
  end
end.each(&:join)
