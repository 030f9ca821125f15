# frozen_string_literal: true

# Five forks share the cores, so each gains when another is made faster.
require_relative "support"

def small = Whole.burn(:small, 0.3) # method: small
def large = Whole.burn(:large, 0.9) # method: large
def pack = Whole.burn(:pack, 0.3) # method: pack

[*Array.new(4) { fork { small } }, fork { large }].each { Process.wait(_1) }
pack
