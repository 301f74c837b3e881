// Runs oauth2-mock-server with tokens that last argv[2] seconds. It prints its URL,
// and stops when its input closes. Each token names what was asked for, and its serial number.
import { createRequire } from "node:module";

const { OAuth2Server } = createRequire(process.env.PORTICO_OAUTH2_DIR + "/")("oauth2-mock-server");
const seconds = Number(process.argv[2]);
const server = new OAuth2Server();
let serial = 0;
server.service.on("beforeTokenSigning", ({ payload }, request) => {
  Object.assign(payload, { exp: Date.now() / 1000 + seconds, serial: ++serial, client: request.headers.authorization, asked: request.body });
});
server.service.on("beforeResponse", ({ body }) => { body.expires_in = seconds; });
await server.issuer.keys.generate("ES256");
await server.start(0, "127.0.0.1");
console.log(`http://127.0.0.1:${server.address().port}`);
process.stdin.on("end", () => process.exit()).resume();
