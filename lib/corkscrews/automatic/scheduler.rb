# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Reports each fiber's waits, which a fiber scheduler would merge into one poll.
    module Scheduler
      WAITS = %i[io_wait io_read io_write io_select process_wait address_resolve kernel_sleep block].freeze

      # Ruby asks a scheduler which hooks it has, so each is wrapped in a module of its own.
      WRAPPERS = WAITS.to_h do |hook|
        wrapper = Module.new
        wrapper.define_method(hook) do |*arguments, **keywords|
          Scheduler.around(self, hook, arguments.first) { super(*arguments, **keywords) }
        end
        [hook, wrapper]
      end.freeze

      # Sees each scheduler as it is set.
      module Setting
        def set_scheduler(scheduler) # rubocop:disable Naming/AccessorMethodName
          Scheduler.wrap(scheduler) if Native.sampling? && Ractor.current == Ractor.main
          super
        end
      end

      class << self
        def watch
          Fiber.singleton_class.prepend(Setting)
          wrap(Fiber.scheduler)
        end

        def wrap(scheduler)
          return if scheduler.frozen?

          WRAPPERS.each { |hook, wrapper| scheduler.singleton_class.prepend(wrapper) if scheduler.respond_to?(hook) }
        end

        # One hook may call another, and a pause is a sleep too: only the outermost is a wait.
        def around(scheduler, hook, argument)
          wait = Thread.current[:corkscrews_wait] = Native::FiberWait.begin unless Thread.current[:corkscrews_wait]
          result = yield
          woken = wait && settle(scheduler, wait, hook == :block && result != false, length(hook, argument))
          result
        ensure
          if wait
            Thread.current[:corkscrews_wait] = nil
            wait.wake(false, nil, false) unless woken
          end
        end

        private

        def length(hook, argument)
          return unless hook == :kernel_sleep

          argument.is_a?(Numeric) ? argument.to_f : Float::INFINITY
        end

        def settle(scheduler, wait, by_peer, length)
          while (debt = wait.wake(by_peer, length, true))
            scheduler.kernel_sleep(debt)
          end
          true
        end
      end
    end
  end
end
