# frozen_string_literal: true

module Corkscrews
  # Sends each period to a server, from a thread of its own. Periods wait their turn in a bounded queue.
  class Pusher
    # In seconds.
    LOOK_EVERY = 0.25
    LONGEST_WAIT = 30
    FAREWELL = 3
    # Pyroscope refuses a profile that is an hour old.
    OLDEST = 55 * 60

    def self.for(coordinator, options) = options.periods&.server&.then { |server| new(coordinator, server) }

    def initialize(coordinator, server)
      @outgoing = coordinator.outgoing
      @server = server
      @dropped = 0
      @is_failing = false
      @ending = Queue.new
      @pid = Process.pid
      @thread = Host.own_thread { work }
    end

    def catch_up
      deadline = Time.now + FAREWELL
      sleep 0.02 while (@is_sending || @outgoing.unsent.first.positive?) && Time.now < deadline
      @caught_up_at = Time.now
    end

    # Once the recording has ended. What cannot be sent soon is dropped.
    def finish
      return unless @pid == Process.pid

      @ending.close
      @thread.join(FAREWELL) || @thread.kill
      # The moment between the exit handlers and the end is no loss.
      is_moment_left = @caught_up_at && Time.now - @caught_up_at < 1
      lost = @outgoing.unsent.sum + @dropped + (@is_sending ? 1 : 0) - (is_moment_left ? 1 : 0)
      Native.warn("#{lost} #{lost == 1 ? "period was" : "periods were"} dropped, and not pushed") if lost.positive?
    end

    private

    def work
      loop do
        is_last = @ending.closed?
        push while @outgoing.unsent.first.positive?
        is_last ? break : @ending.pop(timeout: LOOK_EVERY)
      end
    rescue Error => e
      Native.warn("stopped pushing: #{e.message}")
    end

    def push
      @is_sending = true
      from, to, profiles = @outgoing.take
      @dropped += 1 unless profiles.to_a.map { |profile| deliver(profile, from, to) }.all?
      @is_sending = false
    end

    def deliver(profile, from, to)
      (0..).each do |attempt|
        failure = @server.send_profile(profile, from, to)
        note(failure)
        return failure.nil? if failure.nil? || failure.is_lasting || Time.now.to_i - from > OLDEST

        @ending.closed? ? sleep(LOOK_EVERY) : @ending.pop(timeout: [LOOK_EVERY * (2**attempt), LONGEST_WAIT].min)
      end
    end

    # Once for each outage.
    def note(failure)
      return if @is_failing == !failure.nil?

      @is_failing = !failure.nil?
      return Native.warn("cannot push (#{failure.reason}); #{failure.is_lasting ? "dropping" : "retrying"}") if failure

      Native.warn("pushing again; periods dropped so far: #{@outgoing.unsent.last + @dropped}")
    end
  end
end
