# The example HTTP candidate. Build from the repository's root.
FROM node:22-alpine
COPY examples/node/candidate.mjs /app/candidate.mjs
USER 1000:1000
CMD ["node", "/app/candidate.mjs"]
