# frozen_string_literal: true

# A child Ruby is started through a shell, and read to its end, while a thread does other work.
require "rbconfig"
require_relative "support"

def convert = Whole.burn(:convert, 0.8) # method: convert
def checksum = Whole.burn(:checksum, 0.6) # method: checksum
def notify = Whole.wait(:notify, 0.4) # method: notify

[convert, exit] if ARGV.any?
beside = Thread.new { checksum }
`#{RbConfig.ruby} #{__FILE__} child | cat`
beside.join
notify
