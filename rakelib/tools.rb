# frozen_string_literal: true

# The outside programs that tests and linters use. They are installed where apt can be run.
module Tools
  # The last two bring the libraries that Rails needs.
  DEBIAN_PACKAGES = { "chromium" => "chromium", "callgrind_annotate" => "valgrind",
                      "redis-server" => "redis-server", "rubocop" => "rubocop", "npm" => "npm", "sqlite3" => "sqlite3",
                      "xsltproc" => "xsltproc" }.freeze

  module_function

  def available?(program)
    ENV.fetch("PATH").split(":").any? { |folder| File.executable?(File.join(folder, program)) }
  end

  def install
    missing = DEBIAN_PACKAGES.reject { |program, _| available?(program) }.values
    return if missing.empty? || !Process.uid.zero? || !available?("apt-get")

    warn "Installing #{missing.join(", ")}"
    quiet = { in: File::NULL, out: File::NULL }
    system("apt-get", "update", "-qq", **quiet)
    system({ "DEBIAN_FRONTEND" => "noninteractive" }, "apt-get", "install", "-y", "-qq", "--no-install-recommends",
           *missing, exception: true, **quiet)
  end

  def eslint
    abort "Install Node.js and npm, for ESLint" unless available?("npm")
    system(*%w[npm ci --silent --no-audit --no-fund], exception: true) unless File.directory?("node_modules")
    system("node_modules/.bin/eslint", "--max-warnings", "0", ".") or abort "ESLint found problems"
  end

  # Debian's RuboCop runs on Debian's Ruby, which must not see this one's libraries.
  def rubocop
    abort "Install RuboCop: gem install rubocop" unless available?("rubocop")
    system({ "RUBYLIB" => nil, "RUBYOPT" => nil }, "rubocop", "--format", "quiet") or abort "RuboCop found offenses"
  end
end
