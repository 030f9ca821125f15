# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Finds the associations that Active Record preloads, and that nothing then reads.
    class Preloads
      PRELOADER = "ActiveRecord::Associations::Preloader::Association"
      # For each class, a method and the one here that watches it.
      METHODS = [
        ["#{PRELOADER}::LoaderQuery", :load_records_in_batch, :batch], [PRELOADER, :run, :run],
        ["ActiveRecord::Associations::Preloader::ThroughAssociation", :through_reflection, :through],
        ["ActiveRecord::Associations::SingularAssociation", :reader, :read],
        *%i[reader ids_reader].map { |name| ["ActiveRecord::Associations::CollectionAssociation", name, :read] },
        *%i[includes! preload!].map { |name| ["ActiveRecord::QueryMethods", name, :ask] }
      ].freeze
      # In seconds. A load that has not been read by then never will be.
      PATIENCE = 3
      MOST_LOADS = 600

      # `owners` are ids, which keep nothing alive.
      Load = Struct.new(:association, :loaded_at, :asked_at, :owners, :time, :began)

      def initialize
        @watch = Watch.new
        @open = {}.compare_by_identity
        @asked = {}
        @began = {}.compare_by_identity
        @count = 0
      end

      def follow(_methods)
        watch_loaded
        return if Watch.jitted?

        @watch.on(:end) do |event|
          watch_loaded if Native.name_of(event.self)&.start_with?("ActiveRecord::")
        end
      end

      # A load that is younger could still be read, unless the program is ending.
      def finish
        @watch.stop
        close(Native.watch_list ? 0 : PATIENCE / 3.0)
      end

      private

      def watch_loaded
        return unless Watch.loaded("ActiveRecord::Base")

        METHODS.each do |owner, name, handler|
          target = Watch.loaded(owner)&.then { |kind| Watch.method_in(kind, name) } or next
          @watch.on(:call, *(:return if %i[batch run].include?(handler)), target:) { |event| __send__(handler, event) }
        end
      end

      def ask(event)
        return if @count >= MOST_LOADS || (line = application_line).nil?

        names(Watch.argument(event)).each { |name| @asked[name] = line }
      end

      def names(given)
        case given
        when Symbol then [given]
        when Hash then given.to_a.flat_map { |pair| names(pair) }
        when Array then given.flat_map { |item| names(item) }
        else []
        end
      end

      def batch(event) = timed(event) { Watch.argument(event) }

      # From Rails 7 it runs within a batch, and once more after that.
      def run(event) = timed(event) { Native.variable(event.self, :@run) ? [] : [event.self] }

      def timed(event)
        receiver, began, loaders = @began[Fiber.current]
        return @began[Fiber.current] = [event.self, Native.own_time, yield] if event.event == :call && receiver.nil?
        return unless event.event == :return && receiver.equal?(event.self)

        @began.delete(Fiber.current)
        loaders.each { |loader| keep(loader, (Native.own_time - began) / loaders.size) }
        close(PATIENCE) if Native.in_unit?
      end

      def keep(loader, time)
        return if (@count += 1) > MOST_LOADS || (line = application_line).nil?

        reflection = Native.variable(loader, :@reflection)
        owners = Native.variable(loader, :@owners).to_h { |owner| [Watch.id(owner), true] }
        name = Native::Associations.new.name(reflection)
        load = Load.new(name, line, @asked[Native.variable(reflection, :@name)], owners, time, Native.now)
        (@open[reflection] ||= []) << load
      end

      def read(event)
        loads = @open[Native.variable(event.self, :@reflection)] or return
        owner = Watch.id(Native.variable(event.self, :@owner))
        loads.reject! { |load| load.owners.key?(owner) && report(load, 0) }
      end

      # What an association goes through is read by Rails itself, so all that this line loads counts as read.
      def through(_event)
        line = application_line
        (@through ||= {})[line] = true
      end

      def close(age)
        @open.each_value { |loads| loads.reject! { |load| Native.now - load.began >= age && report(load, 1) } }
      end

      def report(load, unread)
        unread = 0 if @through&.key?(load.loaded_at)
        where = load.to_h.slice(:association, :loaded_at, :asked_at)
        Native.note_preload({ **where, loads: 1, unread:, time: (load.time * 1e9).round })
        true
      end

      def application_line
        Thread.each_caller_location do |place|
          file = place.absolute_path || place.path
          return [file, place.lineno] if Native.application_file?(file)
        end
      end
    end
  end
end
