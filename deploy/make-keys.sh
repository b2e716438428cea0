#!/bin/sh
# Writes a key and its certificate, which all parts of one cluster share, into a folder that only you can read.
set -eu
folder=${1:?usage: make-keys.sh FOLDER}
umask 077
mkdir "$folder"
openssl req -x509 -newkey rsa:3072 -nodes -days 365 -subj /CN=mcengine \
  -keyout "$folder/key.pem" -out "$folder/cert.pem" 2>/dev/null
