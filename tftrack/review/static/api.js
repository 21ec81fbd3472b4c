// Requests to the server. URLs are relative to the page's, which contains the token.

/** The server did not answer, or is another process that rejects the token. */
export class ConnectionError extends Error {}

export function getJson(path, parameters = {}) {
  return sendRequest(`${path}?${new URLSearchParams(parameters)}`);
}

export function postJson(path, body = {}) {
  return sendRequest(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
}

async function sendRequest(url, options) {
  let response, body;
  try {
    response = await fetch(url, options);
    body = await response.json();
  } catch {
    throw new ConnectionError("The server does not answer");
  }
  if (response.status === 403) throw new ConnectionError(body.error);
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** Wraps an async function so that one call runs at a time. Calls in the meantime coalesce into one more. */
export function coalesceCalls(update) {
  let isRunning = false;
  let isRequested = false;
  return async () => {
    isRequested = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isRequested) {
        isRequested = false;
        await update();
      }
    } finally {
      isRunning = false;
    }
  };
}
