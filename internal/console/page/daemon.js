// Calls to the daemon, in the Connect protocol with JSON.

class RpcError extends Error {
  constructor(fields) {
    super(fields.message);
    Object.assign(this, fields);
  }
}

// redeemLink exchanges a link's secret for this tab's key. sessionStorage is scoped to one tab and one origin.
export async function redeemLink(secret) {
  const response = await fetch("/enter", { method: "POST", headers: { authorization: `Bearer ${secret}` } });
  if (response.ok) sessionStorage.consoleKey = await response.text();
}

export async function call(rpc, request = {}, { workspace, signal } = {}) {
  const response = await post(rpc, "application/json", JSON.stringify(request), workspace, signal);
  return response.json();
}

// stream yields responses. Each is prefixed with one flags byte and a four-byte length; flag 2 marks the end.
export async function* stream(rpc, request, { workspace, signal } = {}) {
  const message = new TextEncoder().encode(JSON.stringify(request));
  const prefix = new DataView(new ArrayBuffer(5));
  prefix.setUint32(1, message.length);
  const reader = (await post(rpc, "application/connect+json", new Blob([prefix, message]), workspace, signal)).body.getReader();
  let buffer = new Uint8Array();
  const readBytes = async (length) => {
    while (buffer.length < length) {
      const { value } = await reader.read();
      if (!value) throw createUnavailableError();
      const joined = new Uint8Array(buffer.length + value.length);
      joined.set(buffer);
      joined.set(value, buffer.length);
      buffer = joined;
    }
    const bytes = buffer.slice(0, length);
    buffer = buffer.subarray(length);
    return bytes;
  };
  for (;;) {
    const head = new DataView((await readBytes(5)).buffer);
    const reply = JSON.parse(new TextDecoder().decode(await readBytes(head.getUint32(1))));
    if (!(head.getUint8(0) & 2)) yield reply;
    else if (reply.error) throw errorFromStatus(reply.error);
    else return;
  }
}

async function post(rpc, type, body, workspace = "", signal) {
  const headers = { authorization: `Bearer ${sessionStorage.consoleKey}`, "content-type": type, "belay-workspace": workspace };
  const response = await fetch(`/belay.v1.Executor/${rpc}`, { method: "POST", headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : createUnavailableError();
  });
  if (!response.ok) throw errorFromStatus(await response.json());
  return response;
}

const errorFromStatus = (status) => new RpcError(status.details?.[0]?.debug ?? status);
const createUnavailableError = () => new RpcError({ code: "UNAVAILABLE", message: "The daemon does not respond.", next_action: "Run `belay ui` for a new link." });
