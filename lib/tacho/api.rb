# frozen_string_literal: true

# The call tracer that writes `.tch` files. `Profile#start` and `#stop` come from the extension.
module Tacho
  # One trace at a time. Any number of profiles can record at once.
  class Profile
    # Shows the block under this name. Without a block, the section lasts until `end_section`.
    def section(name, &)
      block_given? ? Section.around(self, name, &) : Corkscrews::Native.section(self, name)
    end

    def end_section = Corkscrews::Native.section(self, nil)
  end

  # A named stretch of one profile's trace or, with no profile, of every trace.
  module Section
    def self.around(profile, name)
      Corkscrews::Native.section(profile, name)
      begin
        yield
      ensure
        close(profile)
      end
    end

    # A method of its own, whose call tells the tracer which fiber is running.
    def self.close(profile) = Corkscrews::Native.section(profile, nil)
  end
  private_constant :Section

  # Starts a profile in the default file.
  def self.start(name = "", clock_type: :wall)
    profile = Profile.new
    profile.start(nil, name, clock_type)
    profile
  end

  # Shows the block under this name in every trace that is recording.
  def self.section(name, &) = Section.around(nil, name, &)
end
