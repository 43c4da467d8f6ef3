apiVersion: v2
name: demo
version: 0.1.0
