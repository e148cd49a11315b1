// Connect streaming envelopes: each message is prefixed with one flags byte and a four-byte length.

import { errorFromStatus } from "./error.js";

const prefixLength = 5;
const endOfStream = 2;

export function encodeFrame(message: Uint8Array): Uint8Array<ArrayBuffer> {
  const framed = new Uint8Array(prefixLength + message.length);
  new DataView(framed.buffer).setUint32(1, message.length);
  framed.set(message, prefixLength);
  return framed;
}

/** Yields the messages of a streaming response, and throws the error in its end-of-stream frame, if any. */
export async function* decodeFrames<Message>(response: Response): AsyncGenerator<Message, void> {
  const reader = response.body!.getReader();
  let chunk = new Uint8Array();
  async function readBytes(length: number): Promise<Uint8Array> {
    const bytes = new Uint8Array(length);
    for (let filled = 0; filled < length; ) {
      if (chunk.length === 0) {
        const { value } = await reader.read();
        if (!value) throw new Error("the stream ended unexpectedly");
        chunk = value;
      }
      const part = chunk.subarray(0, length - filled);
      bytes.set(part, filled);
      filled += part.length;
      chunk = chunk.subarray(part.length);
    }
    return bytes;
  }
  try {
    for (;;) {
      const prefix = new DataView((await readBytes(prefixLength)).buffer);
      const message = JSON.parse(new TextDecoder().decode(await readBytes(prefix.getUint32(1))));
      if (!(prefix.getUint8(0) & endOfStream)) yield message as Message;
      else if (message.error) throw errorFromStatus(message.error);
      else return;
    }
  } finally {
    await reader.cancel().catch(() => {}); // a failed stream has already thrown its error
  }
}
