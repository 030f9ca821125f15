# frozen_string_literal: true

# Really makes `batch` fixes.
module Batch
  @associations = Set.new

  # The records of one query know each other.
  module Siblings
    def exec_queries(...)
      super.tap do |records|
        records.each { |record| record.instance_variable_set(:@siblings, records) } if Fixes.made?(:batches)
      end
    end
  end

  # The first read of a listed association preloads it for them all.
  module Preloading
    def load_target
      Batch.preload(owner, reflection) if Fixes.made?(:batches) && !loaded?
      super
    end
  end

  # The issues that a text links to are read in one query.
  module Links
    def parse_redmine_links(text, *)
      return super unless Fixes.made?(:batches)

      ids = text.scan(/#(\d+)/).flatten.map(&:to_i)
      Fixes.of_request[:linked] = ids.empty? ? {} : Issue.visible.where(id: ids).index_by(&:id)
      super.tap { Fixes.of_request.delete(:linked) }
    end
  end

  # What those links call.
  module Linked
    def visible(*) = (linked = Fixes.of_request[:linked]) ? Lookup.new(linked) : super
  end

  Lookup = Struct.new(:issues) { def find_by_id(id) = issues[id] }

  class << self
    # `name` is an association's, or `links`.
    def make(name)
      ActiveRecord::Relation.prepend(Siblings)
      kinds = ActiveRecord::Associations
      [kinds::SingularAssociation, kinds::CollectionAssociation].each { |kind| kind.prepend(Preloading) }
      return @associations << name unless name == "links"

      ApplicationHelper.prepend(Links)
      Issue.singleton_class.prepend(Linked)
    end

    def preload(owner, reflection)
      records = owner.instance_variable_get(:@siblings)
      return unless records&.many? && @associations.include?("#{reflection.active_record.name}##{reflection.name}")

      ActiveRecord::Associations::Preloader.new(records:, associations: reflection.name).call
    end
  end
end
