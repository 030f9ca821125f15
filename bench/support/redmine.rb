# frozen_string_literal: true

require "open3"
require_relative "harness"

# Redmine in a chroot, as bench/redmine sets it up. REDMINE names the folder.
module Redmine
  SCRIPTS = File.join(Harness::ROOT, "bench/redmine")
  FOLDER = ENV.fetch("REDMINE") { File.join(Harness::ROOT, "tmp/redmine") }
  # serve.sh loads it for 8 s before the measured load.
  WARM = %w[--warmup-from first-request --warmup 9].freeze

  module_function

  def set_up
    abort "Redmine runs in a chroot, which takes root" unless Process.uid.zero?
    system("apt-get update -qq && apt-get install -y -qq debootstrap") unless system("command -v debootstrap >&2")
    Harness.output("#{SCRIPTS}/setup.sh", FOLDER, env: { "CORKSCREWS" => Harness::ROOT })
  end

  # An environment, and the words.
  def command(seconds, *prefix, **env)
    [env.to_h { |name, value| [name.to_s.upcase, value.to_s] }, "#{SCRIPTS}/serve.sh", FOLDER, seconds.to_s, *prefix]
  end

  # Returns all that the server and the load printed.
  def serve(...)
    text, status = Open3.capture2e(*command(...))
    status.success? ? text : abort(text)
  end

  # Returns the recording's path inside the chroot.
  def record(name, seconds, *command, **env)
    serve(seconds, "corkscrews", *command, "-q", *WARM, "-o", "/out/#{name}.cork", "--", **env)
    "/out/#{name}.cork"
  end

  def json(*command)
    Harness.parse(Harness.output("#{SCRIPTS}/inside.sh", FOLDER, "corkscrews", *command, "--format", "json"))
  end

  def outside(path) = File.join(FOLDER, path)

  # Runs a benchmark of its own inside, beside the database.
  def measure(*command) = Harness.measure("#{SCRIPTS}/serve.sh", FOLDER, "0", *command)
end
