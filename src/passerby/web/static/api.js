// Calls to the server. Once a gallery is loaded, every call names it, and no other will answer.

let token = null;
let gallery = null;

// The token in the address, or else the last one that was accepted in any tab.
export async function signIn() {
  token = new URLSearchParams(location.hash.slice(1)).get("token") ?? localStorage.token;
  history.replaceState(null, "", location.pathname);
  const summary = await (await call("gallery", undefined, { anyGallery: true })).json();
  if (token) localStorage.token = token;
  if (gallery && gallery !== summary.id) location.reload();
  gallery ??= summary.id;
  return summary;
}

export async function call(path, body, { signal, anyGallery } = {}) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: {
      Authorization: `Bearer ${/^[!-~]+$/.test(token) ? token : ""}`,
      "Content-Type": "application/json",
      ...(!anyGallery && { "Passerby-Gallery": gallery }),
    },
    body: body && JSON.stringify(body),
    signal,
  }).catch(() => {
    throw new Error("The server does not answer. Start “passerby serve” again, and open the address that it prints.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const message = error ?? "The server failed. Try again, and look at what “passerby serve” has printed.";
  throw Object.assign(new Error(message), { status: response.status });
}

export const json = async (path, body) => (await call(path, body)).json();
