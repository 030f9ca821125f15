# frozen_string_literal: true

require_relative "../execution"

module Corkscrews
  module CLI
    class Runs
      # A run that did not end well.
      class Failure < Error; end

      # Runs that go at the same time, each with a recording of its own.
      class Group
        def initialize(relay, folder, load:, deadline:, core:)
          @relay = relay
          @folder = folder
          @load = load
          @deadline = deadline
          @core = core
          @coordinators = []
          @executions = []
        end

        # Returns each variant's recording, wall seconds and CPU seconds.
        def record(variants, recording, input, out)
          check_interrupt
          files = variants.map { |variant| open_recording(variant, recording) }
          variants.zip(@coordinators, surroundings(variants.size)) do |variant, coordinator, own|
            input.offer { |stream| start(variant, coordinator, own, in: stream, out: out) }
          end
          Program.wait_for(@executions.map(&:program), @relay) { look_around }
          finish
          check(variants)
          files.zip(@executions).map { |file, execution| [file, execution.program.wall, execution.program.cpu] }
        ensure
          finish
          input.withdraw
        end

        private

        def open_recording(variant, recording)
          output = File.join(@folder, "#{@coordinators.size}.cork")
          Dir.chdir(variant.folder || ".") do
            options = Options.new(:causal, variant.command, :launcher, **recording, output: output)
            @coordinators << Native::Coordinator.open(options.to_h, output, false)
          end
          output
        end

        # What each has to itself, and shares with its load.
        def surroundings(count)
          return [{}] if count == 1 && (ENV.key?("PORT") || !@load&.b&.match?(Load::OWN_PORT))

          # All are open at once, so that they differ.
          sockets = Array.new(count) { TCPServer.new("127.0.0.1", 0) }
          sockets.map.with_index do |socket, place|
            { "PORT" => socket.addr[1].to_s, "TMPDIR" => File.join(@folder, place.to_s).tap { Dir.mkdir(_1, 0o700) } }
          end
        ensure
          sockets&.each(&:close)
        end

        def start(variant, coordinator, own, **streams)
          load = @load && Load.new(@load, coordinator, own)
          @executions << Execution.new(coordinator, load) do
            variables = variant.variables.merge(own)
            options = { chdir: variant.folder || ".", **streams }
            on_core { Program.new(variant.command, coordinator.request, variables, **options) }
          end
        end

        # A process inherits the cores of the thread that starts it.
        def on_core
          cores = Native.own_cores
          Native.use_cores([@core]) if @core
          yield
        ensure
          Native.use_cores(cores) if @core
        end

        def look_around
          @cause ||= failed
          @executions.each(&:stop) if @cause || (@relay.asked_to_end? && @executions.size > 1)
          may_load = may_load?
          deadline = @deadline.call(@executions.filter_map { |execution| execution.program.wall }.max)
          @executions.each { |execution| execution.poll(may_load:, deadline:) }
        end

        # The loads start together, so that each server meets the same machine.
        def may_load? = !@cause && @executions.filter_map(&:load).none?(&:awaiting?)

        def failed = @executions.find(&:failure)

        def check_interrupt = (raise Interrupt if @relay.asked_to_end? || @relay.abandoned?)

        def check(variants)
          check_interrupt
          cause = @cause || failed or return
          raise Failure, "#{variants[@executions.index(cause)].name} #{cause.failure}"
        end

        # Nothing is left running, however it ends.
        def finish
          return if @is_finished

          @is_finished = true
          @executions.each(&:stop)
          @executions.each do |execution|
            [execution.poll(may_load: false), sleep(0.01)] until execution.program.reap
            execution.finish(@relay.asked_to_end?)
          end
          @coordinators.each { |coordinator| Execution.alone_soon?(coordinator) }
          @coordinators.each(&:finish)
        end
      end
    end
  end
end
