// Calls to the server, which has only methods that read.

const PATIENCE_MS = 30_000;

/** An answer from the server that is not a success. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let skewMs = 0;

/** The time by the server's clock, so that ages are right where this machine's is not. */
export const now = () => Date.now() + skewMs;

/**
 * @template {keyof Api.Methods} Name
 * @param {Name} method
 * @param {object} request
 * @returns {Promise<Api.Methods[Name]>}
 */
export async function call(method, request) {
  // The page's own address can hold credentials, which fetch refuses.
  const response = await fetch(`${location.origin}${location.pathname}console/api/${method}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const skew = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  skewMs = Math.abs(skew) > 3000 ? skew : 0;
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const message = isJson ? (await response.json()).message : await response.text();
  throw new Refusal(response.status, message);
}

/**
 * For a part of a page that the rest can do without: a refusal becomes the result.
 * @template T
 * @param {Promise<T>} answer
 * @returns {Promise<T | Refusal>}
 */
export const attempt = (answer) =>
  answer.catch((error) => (error instanceof Refusal ? error : Promise.reject(error)));

/** @param {string} cluster @param {string} id */
export const explain = async (cluster, id) => (await call("Explain", { cluster, id })).explanation;

/**
 * The one thing that a Describe call was asked for.
 * @template T
 * @param {T[]} found
 * @param {string} what
 */
export function only(found, what) {
  if (found[0] === undefined) throw new Refusal(404, `There is no ${what}, or no longer.`);
  return found[0];
}
