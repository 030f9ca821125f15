# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Active Record's queries, through Rails' own notifications. The extension takes the literals out
    # of a statement before anything keeps it.
    module Queries
      # By the end of its body, the notifications are loaded.
      NOTIFIER = "ActiveRecord::LogSubscriber"
      EVENT = "sql.active_record"

      class << self
        attr_accessor :explainer

        def names = [NOTIFIER]

        def watch(*)
          notifications = Watch.loaded("ActiveSupport::Notifications")
          @subscription ||= notifications.subscribe(EVENT, self) if notifications
          nil
        end

        def release
          Watch.loaded("ActiveSupport::Notifications").unsubscribe(@subscription) if @subscription
          @subscription = nil
        end

        def start(_name, _id, payload)
          Native.begin_record_query(payload[:sql], payload[:name], payload[:cached], payload[:connection])
          Thread.current[:corkscrews_query] = Native.now if @explainer
        end

        def finish(_name, _id, payload)
          Native.end_query
          explain(payload) if @explainer && !payload[:exception]
        end

        # A query that ran in the background is published later, with no work inside.
        def publish(*) = nil

        private

        def explain(payload)
          adapter = payload[:connection]
          explainer.consider(payload[:sql], Native.name_of_class(adapter),
                             Native.now - (Thread.current[:corkscrews_query] || Native.now)) do
            [Native.variable(adapter, :@raw_connection) || Native.variable(adapter, :@connection),
             payload[:type_casted_binds].to_a]
          end
        end
      end
    end
  end
end
