# frozen_string_literal: true

require "stringio"

# Reads a .tch file from the format's description alone, to check the writer.
class TchReader
  Record = Struct.new(:letter, :time, :context, :id, :name, :path, :line)

  def self.read(file) = new(File.binread(file)).records

  def initialize(bytes)
    @input = StringIO.new(bytes)
    @path = "".b
  end

  def records
    records = []
    until @input.eof?
      letter = @input.read(1)
      next @context = take("VV", 8) if letter == "T"

      records << fill(Record.new(letter, "#{@input.read(7)}\0".unpack1("Q<"), @context))
    end
    records
  end

  private

  def take(format, length) = @input.read(length).unpack(format)

  def fill(record)
    case record.letter
    when "S", "B" then record.name = @input.read(take("V", 4).first)
    when "C" then fill_call(record)
    when "R" then record.id = take("V", 4).first
    when "E", "F" then nil
    else raise "unknown record #{record.letter.inspect}"
    end
    record
  end

  def fill_call(record)
    record.line, record.id, name_length, offset, tail = take("VVvvv", 14)
    record.name = @input.read(name_length)
    record.path = @path = @path.byteslice(0, offset) + @input.read(tail)
  end
end
