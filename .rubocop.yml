AllCops:
  # The newest syntax that Debian's RuboCop parses.
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
  Exclude:
    - "{target,tmp,pkg}/**/*"

Gemspec/RequiredRubyVersion:
  Enabled: false

Style/StringLiterals:
  EnforcedStyle: double_quotes

Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes

Style/HashSyntax:
  EnforcedShorthandSyntax: either

Metrics/MethodLength:
  Max: 16
  CountAsOne: [array, hash, heredoc]

Metrics/AbcSize:
  Max: 26
  Exclude: ["test/**/*", "bench/**/*"]

Metrics/ClassLength:
  Exclude: ["test/**/*"]

# Workloads keep a loop on one line, so that the loop is one target.
Style/Semicolon:
  Exclude: ["bench/truth/*"]

# Tables of figures read better with plain formats.
Style/FormatStringToken:
  EnforcedStyle: unannotated
