# frozen_string_literal: true

module Corkscrews
  module Automatic
    # What a replay has to know, and the scheduler does not show: a send that keeps the GVL, and an item
    # that was taken from a queue with no wait.
    module Links
      SENDERS = { "BasicSocket" => %i[write_nonblock], "OpenSSL::Buffering" => %i[do_write write_nonblock] }.freeze

      # The parallel gem hands its jobs out from this, and not from a queue.
      JOBS = "Parallel::JobFactory"

      class << self
        def names = [*SENDERS.keys, JOBS]

        def watch(watch, name, owner)
          return watch_takes(watch, owner, :next) if name == JOBS

          SENDERS.fetch(name).each { |method| watch.on_method(owner, method, :return) { Native.note_send } }
        end

        def watch_queues(watch) = watch_takes(watch, Thread::Queue, :pop)

        private

        def watch_takes(watch, owner, method)
          watch.on_method(owner, method, :return) { |event| Native.note_take(event.self) || watch.off(event) }
        end
      end
    end
  end
end
