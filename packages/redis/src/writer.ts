const INITIAL_BYTES = 4096

/** Little-endian bytes. It grows as needed, and is used again and again. */
export class Writer {
  #bytes = new Uint8Array(INITIAL_BYTES)
  #view = new DataView(this.#bytes.buffer)
  #length = 0

  /** Returns what was written, and starts again. */
  take(): Buffer {
    const written = Buffer.from(this.#bytes.subarray(0, this.#length))
    this.#length = 0
    return written
  }

  byte(value: number): this {
    const offset = this.#claim(1)
    this.#bytes[offset] = value
    return this
  }

  short(value: number): this {
    const offset = this.#claim(2)
    this.#view.setUint16(offset, value, true)
    return this
  }

  double(value: number): this {
    const offset = this.#claim(8)
    this.#view.setFloat64(offset, value, true)
    return this
  }

  ascii(text: string): this {
    const offset = this.#claim(text.length)
    for (let i = 0; i < text.length; i++) this.#bytes[offset + i] = text.charCodeAt(i)
    return this
  }

  copy(bytes: Uint8Array): this {
    const offset = this.#claim(bytes.length)
    this.#bytes.set(bytes, offset)
    return this
  }

  #claim(size: number): number {
    this.#length += size
    if (this.#length > this.#bytes.length) {
      const bytes = new Uint8Array(2 * this.#length)
      bytes.set(this.#bytes)
      this.#bytes = bytes
      this.#view = new DataView(bytes.buffer)
    }
    return this.#length - size
  }
}
