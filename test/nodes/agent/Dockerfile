FROM scratch
COPY agent /agent
ENTRYPOINT ["/agent"]
CMD ["pause"]
