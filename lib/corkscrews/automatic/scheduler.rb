# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Reports each fiber's waits, which a fiber scheduler would merge into one poll.
    module Scheduler
      # The last two are how the async gem's own semaphores, conditions and queues wait.
      WAITS = %i[io_wait io_read io_write io_select process_wait address_resolve kernel_sleep block transfer
                 yield].freeze
      BY_PEER = %i[block transfer].freeze
      Open = Struct.new(:wait, :depth, :duration, :round, :has_switched)

      class << self
        def watch(watch)
          @known = nil
          adopt(watch, Fiber.scheduler)
          watch.on(:fiber_switch) do
            open_wait&.has_switched = true
            adopt(watch, Fiber.scheduler)
          end
        end

        private

        def adopt(watch, scheduler)
          return if scheduler.nil? || (kind = Watch::CLASS.bind_call(scheduler)).equal?(@known)

          @known = kind
          hooks_of(kind).each do |hook, target|
            watch.on(:call, :return, target:) { |event| event.event == :call ? enter(event, hook) : leave(event, hook) }
          end
        end

        # Version 1 of the async gem waits in `Task.yield`, without its scheduler.
        def hooks_of(kind)
          hooks = WAITS.to_h { |hook| [hook, Watch.method_in(kind, hook)] }
          hooks[:task] = Watch.loaded("Async::Task")&.then { |task| Watch.method_in(task.singleton_class, :yield) }
          hooks.compact
        end

        def by_peer?(event, hook)
          return BY_PEER.include?(hook) && event.return_value != false unless hook == :task

          caller_locations(1, 10).any? { |place| place.path&.end_with?("async/semaphore.rb", "async/condition.rb") }
        end

        # One hook may call another: only the outermost is a wait.
        def enter(event, hook)
          open = open_wait || Open.new(Native::FiberWait.begin, 0, duration(event, hook), Automatic.round)
          (Thread.current[:corkscrews_wait] = open).depth += 1
        end

        def open_wait = Thread.current[:corkscrews_wait]&.then { |open| open if open.round == Automatic.round }

        def leave(event, hook)
          open = open_wait
          return unless open && (open.depth -= 1).zero?

          Thread.current[:corkscrews_wait] = nil
          settle(hook == :task ? Fiber.scheduler : event.self, open, by_peer?(event, hook)) if open.wait
        end

        def duration(event, hook)
          return unless hook == :kernel_sleep

          seconds = Watch.argument(event)
          seconds.is_a?(Numeric) ? seconds.to_f : Float::INFINITY
        end

        # No trace point fires inside another, so these sleeps are no waits themselves. They must not
        # switch fibers where the scheduler did not.
        def settle(scheduler, open, by_peer)
          while (debt = open.wait.wake(by_peer, open.duration, open.has_switched, !scheduler.nil?))
            scheduler.kernel_sleep(debt)
          end
        ensure
          open.wait.wake(false, nil, true, false) if debt
        end
      end
    end
  end
end
