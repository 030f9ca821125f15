AllCops:
  # The newest syntax that Debian's RuboCop parses.
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
  Exclude:
    - "{target,tmp,pkg,node_modules}/**/*"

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

Metrics/CyclomaticComplexity:
  Max: 9

Metrics/PerceivedComplexity:
  Max: 9

# Workloads keep a loop on one line and call no method in it, so that the loop is one target.
Style/Semicolon:
  Exclude: ["bench/truth/*", "bench/truth/unfitted/*"]

# A comment marks each target.
Style/CommentedKeyword:
  Exclude: ["bench/truth/whole/*"]

Style/NumericPredicate:
  Exclude: ["bench/truth/*", "bench/truth/unfitted/*"]

Style/MutableConstant:
  Exclude: ["bench/truth/support.rb"]

# Hazards do odd things on purpose, and load nothing that they do not need.
Style/SpecialGlobalVars:
  Exclude: ["test/hazards/*"]

Style/DocumentDynamicEvalDefinition:
  Exclude: ["test/hazards/*"]

# Tables of figures read better with plain formats.
Style/FormatStringToken:
  EnforcedStyle: unannotated
