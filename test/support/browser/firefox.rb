# frozen_string_literal: true

require "json"
require "socket"

# Headless Firefox, driven through Marionette on loopback. It tells of no errors or requests.
class Firefox
  KEYS = { "Enter" => "\uE007", "Escape" => "\uE00C", "ArrowDown" => "\uE015", "ArrowLeft" => "\uE012" }.freeze
  # Marionette's own scope lacks the page's constants.
  IN_PAGE = <<~JS
    const script = document.createElement("script");
    script.text = `try { window.answer = { value: (${arguments[0]}) } } catch (error) { window.answer = { error } }`;
    window.answer = { error: "a syntax error" };
    document.head.appendChild(script).remove();
    if (window.answer.error) throw window.answer.error;
    return window.answer.value;
  JS

  def initialize(folder)
    File.write("#{folder}/user.js", %(user_pref("marionette.port", 0);\nuser_pref("ui.systemUsesDarkTheme", 1);\n))
    @pid = spawn({ "HOME" => folder }, Browser::PROGRAM, "--headless", "--marionette", "--profile", folder,
                 %i[out err] => File::NULL)
    600.times { File.size?("#{folder}/MarionetteActivePort") ? break : sleep(0.1) }
    @socket = TCPSocket.new("127.0.0.1", File.read("#{folder}/MarionetteActivePort").to_i)
    receive
    command("WebDriver:NewSession")
  end

  def errors = []

  def requests = nil

  def visit(url, width: 1280, height: 800, **)
    command("WebDriver:SetWindowRect", width: width, height: height + 100)
    ["about:blank", url].each { |address| command("WebDriver:Navigate", url: address) }
  end

  def reload = command("WebDriver:Refresh")

  def evaluate(script) = command("WebDriver:ExecuteScript", script: IN_PAGE, args: [script])["value"]

  def stroke(from, to, height)
    moves = [from, to].map { |x| { type: "pointerMove", x: x, y: height } }
    act("pointer", moves.zip(%w[pointerDown pointerUp].map { |type| { type: type, button: 0 } }).flatten)
  end

  def press(*keys, alt: false)
    strokes = keys.product(%w[keyDown keyUp])
    strokes = [%W[\uE00A keyDown], *strokes, %W[\uE00A keyUp]] if alt
    act("key", strokes.map { |key, type| { type: type, value: KEYS.fetch(key, key) } })
  end

  def quit
    command("Marionette:Quit")
  ensure
    Process.wait(@pid)
  end

  private

  def act(type, actions) = command("WebDriver:PerformActions", actions: [{ type: type, id: type, actions: actions }])

  def command(name, **parameters)
    message = [0, @id = @id.to_i + 1, name, parameters].to_json
    @socket.write("#{message.bytesize}:#{message}")
    _, _, error, result = receive
    error ? raise("#{name}: #{error["message"]}") : result
  end

  def receive = JSON.parse(@socket.read(@socket.readline(":").to_i))
end
