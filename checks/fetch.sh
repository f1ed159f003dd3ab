#!/bin/bash
# Usage: checks/fetch.sh EDGETWIN FASHION_MNIST
# Fetches from a loopback mirror whose certificate a private authority has signed, as a company's
# proxy does. It must be refused until the system trusts that authority. Needs openssl.
set -euo pipefail
trap 'echo "the fetch check failed at line $LINENO" >&2; tail ./*.log >&2' ERR

edgetwin=$(realpath "$1")
files=$(realpath "$2")
scratch=$(mktemp -d)
trap 'kill $(jobs -p); rm -rf "$scratch"' EXIT
cd "$scratch"

certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 \
        -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" "${@:2}" 2>>openssl.log
}
certify company
certify stranger
certify mirror -CA company.pem -CAkey company.key \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE

touch server.log
(cd "$files" && exec openssl s_server -WWW -accept 127.0.0.1:0 \
    -cert "$scratch/mirror.pem" -key "$scratch/mirror.key") >server.log 2>&1 &
until address=$(grep --only-matching '127.0.0.1:[0-9]*' server.log); do
    kill -0 $!
    sleep 0.1
done

fetch_trusting() {
    NO_PROXY=127.0.0.1 SSL_CERT_FILE=$1.pem EDGETWIN_CACHE=cache \
        "$edgetwin" fetch fashion-mnist --mirror "https://$address" 2>fetch.log
}
status=0
fetch_trusting stranger || status=$?
[ "$status" = 1 ]
grep --quiet UnknownIssuer fetch.log

fetch_trusting company
for packed in "$files"/*-ubyte.gz; do
    zcat "$packed" | cmp - "cache/fashion-mnist/$(basename "$packed" .gz)"
done
