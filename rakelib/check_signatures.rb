# frozen_string_literal: true

# Checks that sig/ is valid RBS, and that it declares exactly the methods that the source defines.

require "rbs"
require "rbs/cli"

RBS::CLI.new(stdout: $stdout, stderr: $stderr).run(%w[--log-level=error -I sig validate]).then do |status|
  abort "sig/ is not valid" if status.is_a?(Integer) && status.nonzero?
end

require "corkscrews"
require "corkscrews/cli"
# The others start something when they are loaded.
Dir["corkscrews/**/*.rb", base: "lib"].grep_v(%r{/(attach|join|listen|unsupported)\.rb\z|/early/}).each do |part|
  require part
end
require "corkscrews/cli/attach"

loader = RBS::EnvironmentLoader.new(core_root: nil)
loader.add(path: Pathname("sig"))
declared = []
visit = lambda do |node, owner|
  case node
  when RBS::AST::Declarations::Class, RBS::AST::Declarations::Module
    node.members.each { |member| visit.call(member, [owner, node.name].compact.join("::")) }
  when RBS::AST::Members::MethodDefinition, RBS::AST::Members::Attribute
    declared << "#{owner}##{node.name}" unless node.kind == :singleton
    declared << "#{owner}.#{node.name}" unless node.kind == :instance
    declared << "#{owner}##{node.name}=" if node.is_a?(RBS::AST::Members::AttrAccessor)
  end
end
loader.each_signature { |_, _, _, declarations| declarations.each { |declaration| visit.call(declaration, nil) } }

ours = ObjectSpace.each_object(Module).select do |it|
  Module.instance_method(:name).bind_call(it) =~ /\A(Corkscrews|Tacho)\b/
end
defined = ours.flat_map do |owner|
  { "#" => owner, "." => (owner.singleton_class unless owner < Struct) }.compact.flat_map do |mark, holder|
    (holder.instance_methods(false) + holder.private_instance_methods(false)).map { |name| "#{owner}#{mark}#{name}" }
  end
end

problems = (defined - declared).map { |name| "no signature for #{name}" } +
           (declared - defined).map { |name| "a signature for #{name}, which does not exist" }
abort problems.sort.join("\n") unless problems.empty?
