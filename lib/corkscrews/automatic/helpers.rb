# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Work that a request hands to another thread counts as that request's.
    module Helpers
      LIVE = "ActionController::Live"
      FUTURE = "ActiveRecord::FutureResult"

      # By the id of the controller or the query.
      @tickets = {}

      class << self
        def names = [LIVE, FUTURE]

        def watch(watch, name, owner)
          if name == LIVE
            watch.on_method(owner, :process, :call, :b_call, :b_return) do |event|
              event.event == :call ? ask(event.self) : streamed(event)
            end
          else
            watch.on_method(owner, :schedule!, :call) { |event| ask(event.self) }
            watch.on_method(owner, :execute_query, :call, :return) { |event| loaded(event) }
          end
        end

        private

        def ask(task)
          @tickets.shift if @tickets.size >= 1000
          @tickets[Watch.id(task)] = Native.ticket
        end

        # The action runs in blocks of that method, on a thread of its own.
        def streamed(event)
          depth = Thread.current.thread_variable_get(:corkscrews_blocks).to_i + (event.event == :b_call ? 1 : -1)
          Thread.current.thread_variable_set(:corkscrews_blocks, [depth, 0].max)
          begin_help(event.self) if depth == 1 && event.event == :b_call
          finish_help if depth.zero?
        end

        # Rails tells of a query in the background only afterwards.
        def loaded(event)
          connection, is_async = Watch.locals(event, :connection, :async)
          return unless is_async
          return [Native.end_query, finish_help] if event.event == :return

          begin_help(event.self)
          Native.begin_record_query(Native.variable(event.self, :@args).first, nil, false, connection)
        end

        def begin_help(task)
          began = Native.begin_help if @tickets[Watch.id(task)]
          Thread.current.thread_variable_set(:corkscrews_help, [@tickets.delete(Watch.id(task)), began]) if began
        end

        def finish_help
          help = Thread.current.thread_variable_get(:corkscrews_help) or return
          Thread.current.thread_variable_set(:corkscrews_help, nil)
          Native.finish_help(*help)
        end
      end
    end
  end
end
