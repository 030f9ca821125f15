# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Times each view and partial of a request, for its waterfall.
    module Templates
      # For each class, the variable that holds the template's path.
      PATHS = { "ActionView::Template" => :@identifier, "Tilt::Template" => :@file }.freeze

      class << self
        def names = PATHS.keys

        def watch(watch, name, owner)
          path = PATHS[name]
          watch.on_method(owner, :render, :call, :return) do |event|
            open = Thread.current[:corkscrews_templates] ||= []
            next open << Native.begin_template if event.event == :call

            Native.end_template(Native.variable(event.self, path), open.pop) unless open.empty?
          end
        end
      end
    end
  end
end
