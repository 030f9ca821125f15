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
          Native.begin_query(payload[:sql], payload[:cached] ? true : false, Watch.class_name(payload[:connection]))
        end

        def finish(_name, _id, _payload) = Native.end_query

        # A query that ran in the background is published later, with no work inside.
        def publish(*) = nil
      end
    end
  end
end
