# frozen_string_literal: true

# Really makes a `memoize` or a `cache` fix.
module Remember
  SHARED = Concurrent::Map.new

  class << self
    def wrap(kind, name)
      owner, mark, method = name.rpartition(/[#.]/)
      (mark == "." ? owner.constantize.singleton_class : owner.constantize).prepend(Module.new do
        ruby2_keywords(define_method(method) do |*arguments, &block|
          next super(*arguments, &block) unless Fixes.made?(:memos)

          # A view is new for each request, and a helper's result does not depend on it.
          key = [name, (self unless is_a?(ActionView::Base)), *arguments].map { |it| it.is_a?(Hash) ? it.dup : it }
          Remember.fetch(kind == "cache" ? SHARED : Fixes.of_request, key) { super(*arguments, &block) }
        end)
      end)
    end

    # Callers append to some of the strings.
    def fetch(table, key) = table.fetch(key) { table[key] = yield }.then { |it| it.is_a?(String) ? it.dup : it }
  end
end
