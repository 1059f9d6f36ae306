FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin usher

FROM debian:bookworm-slim
COPY --from=build /source/target/release/usher /usr/local/bin/usher
USER 65532:65532
ENTRYPOINT ["usher"]
