# frozen_string_literal: true

# The call tracer that writes `.tch` files. `Profile#start` and `#stop` come from the extension.
module Tacho
  # One trace at a time. Any number of profiles can record at once.
  class Profile
    # Shows the block under this name. Without a block, the section lasts until `end_section`.
    def section(name)
      Corkscrews::Native.section(self, name)
      return unless block_given?

      begin
        yield
      ensure
        end_section
      end
    end

    def end_section = Corkscrews::Native.section(self, nil)
  end

  class << self
    # Starts a profile in the default file.
    def start(name = "", clock_type: :wall)
      profile = Profile.new
      profile.start(nil, name, clock_type)
      profile
    end

    # Shows the block under this name in every trace that is recording.
    def section(name)
      Corkscrews::Native.section(nil, name)
      begin
        yield
      ensure
        end_section
      end
    end

    private

    def end_section = Corkscrews::Native.section(nil, nil)
  end
end
