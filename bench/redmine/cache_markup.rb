# frozen_string_literal: true

# An initializer (INIT) that really makes the top suggestion. Most of `textilizable` goes on resolving links
# such as #123, so it keeps each text's HTML for each user, for a minute.
module CachedMarkup
  STORE = ActiveSupport::Cache::MemoryStore.new(expires_in: 60)

  def textilizable(*arguments)
    key = [User.current.id, @project&.id, *arguments.map { |it| it.try(:cache_key_with_version) || it.to_s }]
    STORE.fetch(key) { super }
  end
end

Rails.application.config.after_initialize { ApplicationHelper.prepend(CachedMarkup) }
