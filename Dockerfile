FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -tags nodemo -o /out/ ./cmd/portico ./cmd/shop ./cmd/loadtest

# The mock shop and the load test, for docker-compose.yml. portico is here for health checks.
FROM gcr.io/distroless/static-debian13:nonroot AS tools
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532

# The default target: one static binary, root certificates and no shell.
FROM gcr.io/distroless/static-debian13:nonroot AS portico
COPY --from=build /out/portico /usr/local/bin/
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["portico"]
CMD ["serve", "--config", "/etc/portico/portico.yaml"]
