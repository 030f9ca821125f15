# frozen_string_literal: true

require "io/nonblock"
require "json"

# Headless Chromium, driven through its debugging pipe.
class Chromium
  FLAGS = %w[--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
             --disable-component-update --disable-sync --remote-debugging-pipe --hide-scrollbars].freeze

  # Console errors and uncaught exceptions, and the address of every request, since the last `visit`.
  attr_reader :errors, :requests

  def initialize(folder)
    (commands, @input), (@output, replies) = Array.new(2) { IO.pipe }
    [commands, replies].each { |io| io.nonblock = false }
    @pid = spawn("chromium", *FLAGS, *("--no-sandbox" if Process.uid.zero?), "--user-data-dir=#{folder}", "about:blank",
                 3 => commands, 4 => replies, %i[out err] => File::NULL)
    [commands, replies].each(&:close)
    @errors = []
    @requests = []
    target = command("Target.createTarget", url: "about:blank")["targetId"]
    @session = command("Target.attachToTarget", targetId: target, flatten: true)["sessionId"]
    %w[Page Runtime Network Log].each { |domain| command("#{domain}.enable") }
  end

  def visit(url, theme: "light", width: 1280, height: 800)
    [errors, requests].each(&:clear)
    command("Emulation.setDeviceMetricsOverride", width: width, height: height, deviceScaleFactor: 1, mobile: false)
    command("Emulation.setEmulatedMedia", features: [{ name: "prefers-color-scheme", value: theme }])
    @loaded = false
    command("Page.navigate", url: url)
    receive until @loaded
  end

  def evaluate(script)
    reply = command("Runtime.evaluate", expression: script, returnByValue: true, awaitPromise: true)
    reply["exceptionDetails"] ? raise(reply.dig("result", "description").to_s) : reply.dig("result", "value")
  end

  def reload
    @loaded = false
    command("Page.reload")
    receive until @loaded
  end

  def stroke(from, to, height)
    { "mousePressed" => from, "mouseMoved" => to, "mouseReleased" => to }.each do |type, x|
      command("Input.dispatchMouseEvent", type: type, x: x, y: height, button: "left", clickCount: 1)
    end
  end

  def press(*keys, alt: false)
    keys.each do |key|
      text = key == "Enter" ? "\r" : key[/\A.\z/]
      command("Input.dispatchKeyEvent", **{ type: "keyDown", key: key, text: text, modifiers: alt ? 1 : 0 }.compact)
    end
  end

  def screenshot(file) = File.binwrite(file, command("Page.captureScreenshot")["data"].unpack1("m"))

  def quit
    @session = nil
    command("Browser.close")
  ensure
    Process.wait(@pid)
  end

  private

  def command(method, **params)
    @id = @id.to_i + 1
    @input.write({ id: @id, method: method, params: params, sessionId: @session }.compact.to_json, "\0")
    reply = receive until reply&.[]("id") == @id
    reply["result"] or raise "#{method}: #{reply["error"]}"
  end

  def receive
    raise "Chromium does not answer" unless @output.wait_readable(60)

    JSON.parse(@output.readline("\0", chomp: true)).tap { |message| note(message["method"], message["params"]) }
  end

  def note(event, details)
    case event
    when "Page.loadEventFired" then @loaded = true
    when "Network.requestWillBeSent" then requests << details.dig("request", "url")
    when "Runtime.exceptionThrown", "Log.entryAdded" then errors << details
    when "Runtime.consoleAPICalled" then errors << details if details["type"] == "error"
    end
  end
end
